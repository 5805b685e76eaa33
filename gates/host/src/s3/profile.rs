//! The profile in `~/.aws`, and the variables that go before it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::env::Env;
use crate::text;

type Section = BTreeMap<String, String>;

/// One of the two files that hold profiles.
#[derive(Clone, Copy)]
enum ProfileFile {
    Config,
    Credentials,
}

impl ProfileFile {
    fn path(self, env: &Env) -> Option<PathBuf> {
        let (variable, usual) = match self {
            ProfileFile::Config => ("AWS_CONFIG_FILE", ".aws/config"),
            ProfileFile::Credentials => ("AWS_SHARED_CREDENTIALS_FILE", ".aws/credentials"),
        };

        match env.get(variable) {
            Some(named) => Some(env.expand_home(named.as_ref())),
            None => Some(env.home()?.join(usual)),
        }
    }

    /// A file that cannot be read counts as missing, since variables may give all that is needed.
    fn read(self, env: &Env) -> Option<String> {
        text::read_if_present(&self.path(env)?).unwrap_or_else(|error| {
            tracing::debug!("going on without an AWS profile: {error}");
            None
        })
    }
}

/// The AWS settings that an environment selects.
pub struct Profile<'a> {
    env: &'a Env,
    name: &'a str,
}

impl<'a> Profile<'a> {
    pub fn of(env: &'a Env) -> Profile<'a> {
        let named = env.text("AWS_PROFILE").or(env.text("AWS_DEFAULT_PROFILE"));
        Profile {
            env,
            name: named.unwrap_or("default"),
        }
    }

    fn section(&self, file: ProfileFile, title: &str) -> Section {
        match file.read(self.env) {
            Some(text) => section_in(&text, title),
            None => Section::new(),
        }
    }

    /// From both files. The one for credentials wins.
    pub fn settings(&self) -> Section {
        let mut settings = self.section(ProfileFile::Config, &format!("profile {}", self.name));
        if self.name == "default" {
            settings.extend(self.section(ProfileFile::Config, "default"));
        }

        settings.extend(self.section(ProfileFile::Credentials, self.name));
        settings
    }

    pub fn region(&self) -> Option<String> {
        let env = self.env;
        match env.text("AWS_REGION").or(env.text("AWS_DEFAULT_REGION")) {
            Some(named) => Some(named.to_owned()),
            None => self.settings().remove("region"),
        }
    }

    /// A file of certificates that the AWS tools trust.
    pub fn ca_bundle(&self) -> Option<PathBuf> {
        let named = match self.env.get("AWS_CA_BUNDLE") {
            Some(named) => PathBuf::from(named),
            None => self.settings().remove("ca_bundle")?.into(),
        };
        Some(self.env.expand_home(&named))
    }

    /// The server for S3. `None` for Amazon's own.
    pub fn endpoint(&self) -> Option<String> {
        let env = self.env;
        let ignores = env.text("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS");
        if ignores.is_some_and(|value| value.eq_ignore_ascii_case("true")) {
            return None;
        }

        if let Some(named) = env
            .text("AWS_ENDPOINT_URL_S3")
            .or(env.text("AWS_ENDPOINT_URL"))
        {
            return Some(named.to_owned());
        }

        let mut settings = self.settings();
        if let Some(name) = settings.get("services") {
            let mut services = self.section(ProfileFile::Config, &format!("services {name}"));
            if let Some(endpoint) = services.remove("s3.endpoint_url") {
                return Some(endpoint);
            }
        }
        settings.remove("endpoint_url")
    }
}

/// An indented setting under `s3 =` is named `s3.NAME`.
fn section_in(text: &str, title: &str) -> Section {
    let mut section = Section::new();
    let mut is_inside = false;
    let mut group = None;

    for line in text.lines().filter(|line| !is_comment(line)) {
        if let Some(heading) = heading_in(line) {
            is_inside = heading.split_whitespace().eq(title.split_whitespace());
            group = None;
            continue;
        }

        if !is_inside {
            continue;
        }
        let Some((name, value)) = line.split_once('=') else {
            continue;
        };
        let is_indented = name.starts_with([' ', '\t']);
        let name = name.trim().to_lowercase();
        let value = value.trim();

        if is_indented && let Some(group) = &group {
            section.insert(format!("{group}.{name}"), value.to_owned());
        } else if value.is_empty() {
            group = Some(name);
        } else {
            group = None;
            section.insert(name, value.to_owned());
        }
    }
    section
}

fn is_comment(line: &str) -> bool {
    line.trim_start().starts_with(['#', ';'])
}

fn heading_in(line: &str) -> Option<&str> {
    let (heading, _) = line.trim_start().strip_prefix('[')?.split_once(']')?;
    Some(heading)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_section_has_its_own_settings_and_groups() {
        let text = "[default]\nregion=a\n[profile  team] # ours\r\n; x = y\n\
                    s3 =\n  endpoint_url = u\nRegion = b\n[z]\nq=r";
        let found = Vec::from_iter(
            section_in(text, "profile team")
                .into_iter()
                .map(|(name, value)| name + " " + &value),
        );
        assert_eq!(found, ["region b", "s3.endpoint_url u"]);
    }
}
