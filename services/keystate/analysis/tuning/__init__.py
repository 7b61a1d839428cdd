"""Proposes thresholds and hysteresis: searched on earlier runs, and judged by the engine on later ones."""
