//! A daemon that is alive but cannot serve.

mod scarcity;
mod stopped;
