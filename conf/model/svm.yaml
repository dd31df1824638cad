_target_: vfml.models.svm.SVM
C: 1.0
kernel: rbf
gamma_scale: 0.5  # gamma times the number of features
balanced: true
