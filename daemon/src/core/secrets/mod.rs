//! Recognising credentials: files by their path, and text by its content.

pub mod paths;
pub mod text;
