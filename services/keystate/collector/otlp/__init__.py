"""OpenTelemetry's traces and logs → steps, model calls, reports and the ends of runs."""
