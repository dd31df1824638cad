# Any scikit-learn classifier: model=custom model._target_=sklearn.naive_bayes.GaussianNB
_target_: ???
