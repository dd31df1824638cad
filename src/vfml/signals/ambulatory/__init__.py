"""Neck-accelerometer signals: frame measures, doses, windows, voice use and glottal airflow."""
