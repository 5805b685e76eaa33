//! End-to-end tests: each drives the real binary in a temporary project.

mod support;

mod act;
mod adoption;
mod archive;
mod audit;
mod axes;
mod builds;
mod bundle;
mod cache_hits;
mod cancel;
mod ci;
mod cleaning;
mod commands;
mod commit_hooks;
mod commit_parity;
mod compiler_cache;
mod config;
mod containers;
mod cuda;
mod debug_log;
mod device_code;
mod docs;
mod engine;
mod examples;
mod excerpts;
mod exec;
mod failures;
mod faults;
mod files;
#[cfg(unix)]
mod five_gates;
mod flow;
mod fuzz;
mod git_formats;
mod git_hooks;
mod gitlab;
mod gpus;
mod green;
mod handover;
mod hook_files;
#[cfg(unix)]
mod hosts;
mod house_rules;
mod imports;
mod include;
mod init;
mod interactive;
// Wine's jobs do not count memory.
#[cfg(unix)]
mod jobs;
mod key_reference;
mod keys;
mod language;
mod leaks;
mod lint;
mod listing;
mod matrix;
mod model;
mod output;
mod parity;
mod passes;
mod pre_commit;
mod properties;
mod publish;
mod python;
mod real_tools;
mod recovery;
mod result_store;
mod results;
mod run;
mod s3;
mod same_verdict;
mod secrets;
mod selection;
mod snapshots;
mod state_folder;
mod stored;
mod stress;
mod tasks;
mod test_reports;
mod timings;
mod tools;
#[cfg(unix)]
mod tutorial;
#[cfg(unix)]
mod users_build;
mod values;
mod watch;
#[cfg(unix)]
mod wheel;
mod wheel_audit;
#[cfg(windows)]
mod windows;
#[cfg(unix)]
mod wine;
mod workflows;
mod wrappers;
