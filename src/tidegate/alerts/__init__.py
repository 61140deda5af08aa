"""Tells the person on call, once for each incident. Airflow's callbacks and the watchdog share all of it."""
