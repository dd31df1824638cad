"""scikit-learn estimators. They never see a split."""
