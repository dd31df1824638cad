model: L1-penalised logistic regression (LASSO)
dataset: table
estimator: Lasso()
cv:
  scheme: loso
  folds: 12
  repeats: 1
  inner_folds: 3
search:
  sampler: grid
  trials: null
  metric: auc
  space: null
  fixed: []
seed: 0
