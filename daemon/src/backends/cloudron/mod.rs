//! A Cloudron server's API.

pub mod client;
pub mod error;
pub mod rows;
pub mod secrets;
pub mod settings;
pub mod text;
