//! Simulators and the harness that drives the built programs.
