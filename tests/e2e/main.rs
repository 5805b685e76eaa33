//! End-to-end tests: each drives the real binary in a temporary project.

mod support;

mod archive;
mod commands;
mod compiler_cache;
mod config;
mod faults;
mod files;
mod flow;
mod git_formats;
mod git_hooks;
mod house_rules;
mod output;
mod parity;
mod pre_commit;
mod properties;
mod real_tools;
mod recovery;
mod results;
mod secrets;
mod selection;
mod snapshots;
mod stress;
mod tools;
mod values;
#[cfg(unix)]
mod wine;
