//! The profile in `~/.aws`, and the variables that go before it.

use std::collections::BTreeMap;

use crate::env::Env;

type Section = BTreeMap<String, String>;

pub struct Profile<'a> {
    env: &'a Env,
    name: &'a str,
}

impl<'a> Profile<'a> {
    pub fn of(env: &'a Env) -> Profile<'a> {
        Profile {
            env,
            name: env
                .text("AWS_PROFILE")
                .or(env.text("AWS_DEFAULT_PROFILE"))
                .unwrap_or("default"),
        }
    }

    fn section(&self, variable: &str, usual_file: &str, title: &str) -> Section {
        let named = self
            .env
            .get(variable)
            .map(|named| self.env.expand_home(named.as_ref()));
        let path = named
            .or_else(|| Some(self.env.home()?.join(usual_file)))
            .unwrap_or_default();
        section_in(
            &encoding_rs::UTF_8
                .decode(&std::fs::read(path).unwrap_or_default())
                .0,
            title,
        )
    }

    fn in_config(&self, title: &str) -> Section {
        self.section("AWS_CONFIG_FILE", ".aws/config", title)
    }

    /// From both files. The one for credentials wins.
    pub fn settings(&self) -> Section {
        let mut settings = self.in_config(&format!("profile {}", self.name));
        if self.name == "default" {
            settings.append(&mut self.in_config("default"));
        }

        settings.append(&mut self.section(
            "AWS_SHARED_CREDENTIALS_FILE",
            ".aws/credentials",
            self.name,
        ));
        settings
    }

    pub fn region(&self) -> Option<String> {
        let named = self
            .env
            .text("AWS_REGION")
            .or(self.env.text("AWS_DEFAULT_REGION"));
        named
            .map(str::to_owned)
            .or_else(|| self.settings().remove("region"))
    }

    pub fn endpoint(&self) -> Option<String> {
        if self
            .env
            .text("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS")
            .is_some_and(|on| on.eq_ignore_ascii_case("true"))
        {
            return None;
        }

        if let Some(named) = self
            .env
            .text("AWS_ENDPOINT_URL_S3")
            .or(self.env.text("AWS_ENDPOINT_URL"))
        {
            return Some(named.to_owned());
        }

        let mut settings = self.settings();
        let mut services = settings
            .get("services")
            .map(|name| self.in_config(&format!("services {name}")));
        services
            .as_mut()
            .and_then(|services| services.remove("s3.endpoint_url"))
            .or(settings.remove("endpoint_url"))
    }
}

/// An indented setting under `s3 =` is named `s3.NAME`.
fn section_in(text: &str, title: &str) -> Section {
    let mut section = Section::new();
    let mut is_inside = false;
    let mut group = None;
    for line in text
        .lines()
        .filter(|line| !line.trim_start().starts_with(['#', ';']))
    {
        if let Some((heading, _)) = line
            .trim_start()
            .strip_prefix('[')
            .and_then(|rest| rest.split_once(']'))
        {
            (is_inside, group) = (
                heading.split_whitespace().eq(title.split_whitespace()),
                None,
            );
        } else if is_inside && let Some((name, value)) = line.split_once('=') {
            let is_indented = name.starts_with([' ', '\t']);
            let name = name.trim().to_lowercase();
            let value = value.trim();
            if let (Some(group), true) = (&group, is_indented) {
                section.insert(format!("{group}.{name}"), value.to_owned());
            } else if value.is_empty() {
                group = Some(name);
            } else {
                group = None;
                section.insert(name, value.to_owned());
            }
        }
    }
    section
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_section_has_its_own_settings_and_groups() {
        let text = "[default]\nregion=a\n[profile  team] # ours\r\n; x = y\ns3 =\n  endpoint_url = u\nRegion = b\n[z]\nq=r";
        let found = Vec::from_iter(
            section_in(text, "profile team")
                .into_iter()
                .map(|(name, value)| name + " " + &value),
        );
        assert_eq!(found, ["region b", "s3.endpoint_url u"]);
    }
}
