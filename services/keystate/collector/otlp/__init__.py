"""OpenTelemetry's traces and logs → steps, reports and the ends of runs."""
