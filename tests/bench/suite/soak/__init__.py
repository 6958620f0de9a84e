"""The kinds of checked traffic that steady_job.py runs. Each brings its own servers, clients and checks."""
