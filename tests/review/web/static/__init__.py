"""End-to-end tests of the review page. As a package, they share one Chromium, which then exits."""
