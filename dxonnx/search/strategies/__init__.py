"""The methods that propose inputs."""
