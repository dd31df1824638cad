"""Laryngeal high-speed video: from frames to fold edges, area waveform and measures."""
