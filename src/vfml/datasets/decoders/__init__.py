"""The ways of decoding sound. Each has ``probe`` and ``blocks``; ``datasets.audio`` chooses among them."""
