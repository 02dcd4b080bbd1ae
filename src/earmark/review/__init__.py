"""Human review of a run's events: queues, answers, estimates and the web interface."""
