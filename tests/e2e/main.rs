//! End-to-end tests: each drives the real binary in a temporary project.

mod support;

mod adoption;
mod archive;
mod builds;
mod bundle;
mod cancel;
mod ci;
mod commands;
mod compiler_cache;
mod config;
mod containers;
mod docs;
mod engine;
mod examples;
mod faults;
mod files;
mod flow;
mod fuzz;
mod git_formats;
mod git_hooks;
mod green;
mod house_rules;
mod imports;
mod matrix;
mod model;
mod output;
mod parity;
mod pre_commit;
mod properties;
mod publish;
mod real_tools;
mod recovery;
mod results;
mod s3;
mod secrets;
mod selection;
mod snapshots;
mod state_folder;
mod stored;
mod stress;
mod tools;
mod values;
#[cfg(unix)]
mod wine;
