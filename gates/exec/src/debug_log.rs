//! The debug log: what was decided and why, on standard error, while `GATES_LOG` is set.
//!
//! Every crate writes to it with `tracing`'s `debug!` and `trace!`. Without the variable no
//! subscriber exists, and each of those costs one comparison.

use std::fmt::{self, Write as _};
use std::io::{self, Write as _};
use std::sync::{Arc, Mutex, OnceLock};

use gates_host::{clock, lock};
use tracing::Subscriber;
use tracing::field::{Field, Visit};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::events::Secrets;

const VARIABLE: &str = "GATES_LOG";

/// Set while the log is on. It is global because the log is, and outlasts the runs of `--watch`.
static SECRETS: OnceLock<Mutex<Arc<Secrets>>> = OnceLock::new();

/// `GATES_LOG` has a value that is no filter.
#[derive(Debug, thiserror::Error)]
#[error(
    "{VARIABLE} is `{0}`; write `debug`, `trace`, or a level for each part, such as \
     `gates_reuse=debug`"
)]
pub struct InvalidFilter(String);

/// Turns the log on if the environment asks for it.
pub fn start() -> Result<(), InvalidFilter> {
    let Some(value) = std::env::var_os(VARIABLE).filter(|value| !value.is_empty()) else {
        return Ok(());
    };

    let filter = parse_filter(&value.to_string_lossy())?;

    // A project's own `main` may have installed a subscriber, which then gets the events.
    let subscriber = tracing_subscriber::registry()
        .with(MaskedLines)
        .with(filter);
    if tracing::subscriber::set_global_default(subscriber).is_ok() {
        SECRETS.get_or_init(Mutex::default);
    }
    Ok(())
}

/// Whether the debug log is being written.
pub fn is_on() -> bool {
    SECRETS.get().is_some()
}

/// Masks these from now on, beside the earlier ones.
pub fn add_secrets(secrets: &Secrets) {
    if let Some(known) = SECRETS.get() {
        Arc::make_mut(&mut lock(known)).merge(secrets);
    }
}

fn parse_filter(text: &str) -> Result<Targets, InvalidFilter> {
    // `Targets` takes any other word for the name of a module, so a typing mistake would log
    // nothing.
    let is_well_formed = text.split(',').all(is_directive);

    match text.parse() {
        Ok(filter) if is_well_formed => Ok(filter),
        _ => Err(InvalidFilter(text.to_owned())),
    }
}

fn is_directive(text: &str) -> bool {
    let Some((module, level)) = text.split_once('=') else {
        return is_level(text);
    };

    let is_path = module
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || c == '_' || c == ':');
    !module.is_empty() && is_path && is_level(level)
}

fn is_level(word: &str) -> bool {
    word.starts_with(char::is_alphabetic) && word.parse::<LevelFilter>().is_ok()
}

/// Writes each event as one line. The stock formatter escapes values, which would hide a secret
/// from the mask.
struct MaskedLines;

impl<S: Subscriber> Layer<S> for MaskedLines {
    #[expect(
        clippy::disallowed_methods,
        reason = "the log must work when no reporter runs"
    )]
    fn on_event(&self, event: &tracing::Event, _: Context<S>) {
        let Some(secrets) = SECRETS.get() else { return };
        let secrets = lock(secrets).clone();

        let mut fields = Fields::default();
        event.record(&mut fields);
        let message = on_one_line(&without_logins(&secrets.mask_text(&fields.0)));

        let seconds = clock::now().as_secs_f64();
        let level = event.metadata().level();
        let module = event.metadata().target();
        let line = format!("{seconds:8.3} {level} {module}:{message}\n");

        // A closed stream must not end the run.
        let _ = io::stderr().write_all(line.as_bytes());
    }
}

/// The mask does not know a password or a token that stands only in a URL, so a URL that may have
/// a login or a query is cut after its scheme. This must come after the mask, which would not
/// recognise a secret that was cut.
fn without_logins(text: &str) -> String {
    let mut words = Vec::new();
    for word in text.split(' ') {
        words.push(match word.split_once("://") {
            Some((before, rest)) if rest.contains(['@', '?']) => format!("{before}://***"),
            _ => word.to_owned(),
        });
    }
    words.join(" ")
}

/// Escapes control characters, so that a file's name can neither forge a line nor steer the
/// terminal.
fn on_one_line(text: &str) -> String {
    let mut line = String::new();
    for c in text.chars() {
        if c.is_control() {
            line.extend(c.escape_default());
        } else {
            line.push(c);
        }
    }
    line
}

#[derive(Default)]
struct Fields(String);

impl Visit for Fields {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.record_debug(field, &format_args!("{value}"));
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        // Writing to a `String` cannot fail.
        let _ = match field.name() {
            "message" => write!(self.0, " {value:?}"),
            name => write!(self.0, " {name}={value:?}"),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_filter_is_a_level_or_levels_for_parts() {
        for text in [
            "debug",
            "TRACE",
            "off",
            "gates_reuse=debug",
            "debug,gates_host=off",
        ] {
            assert!(parse_filter(text).is_ok(), "{text}");
        }
        for text in [
            "debgu",
            "1",
            "gates_reuse=loud",
            "debug,",
            "gates-reuse=debug",
            "a=",
            "=",
        ] {
            assert!(parse_filter(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_url_loses_its_login_and_its_query() {
        let line = "get https://a.test/x --from=https://me:se/cret@a.test https://a.test/?t=1";

        assert_eq!(
            without_logins(line),
            "get https://a.test/x --from=https://*** https://***"
        );
    }

    #[test]
    fn control_characters_are_escaped() {
        assert_eq!(on_one_line("é\n\x1b[2J"), r"é\n\u{1b}[2J");
    }
}
