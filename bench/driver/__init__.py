"""Runs benchmark suites beside their peers. `./dev bench` is the way in."""
