"""Running a command as a batch job: a configuration file becomes a script, which a queue runs."""
