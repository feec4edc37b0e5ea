"""Requests that Guard reads: judged, given their real key, and answered with none."""
