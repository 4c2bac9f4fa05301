"""The lab: services for datasets, policies, evaluations and runs, and the web app on them."""
