//! The S3 stores that a config names, and the secrets that must stay out of them and out of logs.

mod bucket;
mod cache;
mod secrets;

pub use bucket::configured_bucket;
pub use cache::{Remote, Store};
pub use secrets::{all_secrets, credentials};
