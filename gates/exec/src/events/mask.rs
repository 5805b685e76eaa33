//! Keeps secrets out of output, wherever the reads happen to cut it.

use std::sync::Arc;

use memchr::memmem::Finder;

use super::spellings::spellings;
use gates_host::bytes::partial_match;
use gates_host::env::Env;

const MASK: &[u8] = b"***";

#[derive(Clone, Debug)]
struct Needle {
    name: String,
    /// Which of the secret's spellings this is.
    spelling: usize,
    finder: Finder<'static>,
}

#[derive(Clone, Debug, Default)]
pub struct Secrets(Vec<Needle>);

impl Secrets {
    pub fn add(&mut self, name: &str, value: &[u8]) {
        for (spelling, bytes) in spellings(value).into_iter().enumerate() {
            if !bytes.trim_ascii().is_empty()
                && self.0.iter().all(|known| known.finder.needle() != bytes)
            {
                self.0.push(Needle {
                    name: name.to_owned(),
                    spelling,
                    finder: Finder::new(&bytes).into_owned(),
                });
            }
        }
    }

    pub(crate) fn merge(&mut self, other: &Secrets) {
        for needle in &other.0 {
            if !self.needles().any(|known| known == needle.finder.needle()) {
                self.0.push(needle.clone());
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Every byte string that is masked.
    pub fn needles(&self) -> impl Iterator<Item = &[u8]> {
        self.0.iter().map(|needle| needle.finder.needle())
    }

    pub fn mask_text(self: &Arc<Self>, text: &str) -> String {
        String::from_utf8_lossy(&Masker::new(self.clone()).push(text.as_bytes(), true)).into_owned()
    }

    /// Replaces each secret by a reference to its variable, for text that is stored.
    pub fn conceal(&self, mut text: &str) -> String {
        let mut out = String::new();
        loop {
            let found = self.0.iter().filter_map(|needle| {
                let secret = std::str::from_utf8(needle.finder.needle()).ok()?;
                Some((text.find(secret)?, secret.len(), needle))
            });
            let Some((at, length, needle)) =
                found.min_by_key(|(at, length, _)| (*at, usize::MAX - length))
            else {
                return out + text;
            };

            out += &format!("{}\0{}:{}\0", &text[..at], needle.name, needle.spelling);
            text = &text[at + length..];
        }
    }

    /// Undoes `conceal` with the values in `env`. The error is the name of one that is missing.
    pub fn reveal(text: &str, env: &Env) -> Result<String, String> {
        let mut revealed = String::new();
        for (index, piece) in text.split('\0').enumerate() {
            let is_reference = index % 2 == 1;
            match piece.split_once(':') {
                Some((name, number)) if is_reference => {
                    let spelled = |value: &str| {
                        spellings(value.as_bytes())
                            .into_iter()
                            .nth(number.parse().ok()?)
                    };

                    let bytes = env.text(name).and_then(spelled).ok_or(name)?;
                    revealed += &String::from_utf8_lossy(&bytes);
                }
                _ => revealed += piece,
            }
        }
        Ok(revealed)
    }
}

/// Masks one stream. Each run of bytes that belong to any secret becomes one `***`.
pub(crate) struct Masker {
    secrets: Arc<Secrets>,
    /// The end of the stream so far, which may yet turn out to start a secret.
    held: Vec<u8>,
    /// How many of the held bytes are already known to be secret.
    covered: usize,
    /// The last byte that went out was secret.
    masking: bool,
}

impl Masker {
    pub fn new(secrets: Arc<Secrets>) -> Masker {
        Masker {
            secrets,
            held: Vec::new(),
            covered: 0,
            masking: false,
        }
    }

    /// Takes the next bytes and returns those that are safe to show. `last` holds nothing back.
    pub fn push(&mut self, chunk: &[u8], last: bool) -> Vec<u8> {
        let mut bytes = std::mem::take(&mut self.held);
        bytes.extend_from_slice(chunk);
        let mut ranges = Vec::new();
        if self.covered > 0 {
            ranges.push((0, self.covered));
        }

        let mut hold = 0;
        for Needle { finder, .. } in &self.secrets.0 {
            let mut from = 0;

            // One byte on, not one match on: a secret may overlap itself.
            while let Some(offset) = finder.find(&bytes[from..]) {
                ranges.push((from + offset, from + offset + finder.needle().len()));
                from += offset + 1;
            }

            if !last {
                hold = hold.max(partial_match(&bytes, finder.needle()));
            }
        }

        let release = bytes.len() - hold;
        self.held = bytes.split_off(release);
        self.covered = 0;
        if ranges.is_empty() {
            self.masking &= bytes.is_empty();
            return bytes;
        }

        ranges.sort_unstable();
        let mut out = Vec::with_capacity(bytes.len());
        let mut position = 0;
        for (start, end) in ranges.into_iter().filter(|&(start, _)| start <= release) {
            if start > position {
                out.extend_from_slice(&bytes[position..start]);
                position = start;
                self.masking = false;
            }

            if start < release && !self.masking {
                self.masking = true;
                out.extend_from_slice(MASK);
            }

            position = position.max(end);
        }

        if position < release {
            out.extend_from_slice(&bytes[position..]);
            self.masking = false;
        }

        self.covered = position.saturating_sub(release);
        out
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn secrets(values: &[String]) -> Arc<Secrets> {
        let mut secrets = Secrets::default();
        for (index, value) in values.iter().enumerate() {
            secrets.add(&format!("S{index}"), value.as_bytes());
        }
        Arc::new(secrets)
    }

    /// The rule, written as plainly as possible.
    fn model(text: &[u8], values: &[String]) -> Vec<u8> {
        let secret_at = |at: usize| {
            values.iter().any(|value| {
                (at.saturating_sub(value.len() - 1)..=at)
                    .any(|from| text[from..].starts_with(value.as_bytes()))
            })
        };

        let mut out = Vec::new();
        for (at, &byte) in text.iter().enumerate() {
            match secret_at(at) {
                false => out.push(byte),
                true if at == 0 || !secret_at(at - 1) => out.extend(MASK),
                true => {}
            }
        }
        out
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn any_split_of_the_stream_masks_the_same(
            values in prop::collection::vec("[ab]{1,5}", 1..4),
            chunks in prop::collection::vec("[abc]{0,6}", 0..10),
        ) {
            let mut masker = Masker::new(secrets(&values));
            let mut out: Vec<u8> = chunks.iter().flat_map(|chunk| masker.push(chunk.as_bytes(), false)).collect();
            out.extend(masker.push(b"", true));
            prop_assert_eq!(String::from_utf8(out), String::from_utf8(model(chunks.concat().as_bytes(), &values)));
        }

        #[test]
        fn concealed_text_is_revealed_whole(values in prop::collection::vec("[ab]{2,4}\n?", 1..4), text in "[abc\n]{0,30}") {
            let mut env = Env::default();
            for (index, value) in values.iter().enumerate() {
                env.set(format!("S{index}"), value);
            }
            let concealed = secrets(&values).conceal(&text);
            prop_assert!(values.iter().all(|value| !concealed.contains(value.trim())));
            prop_assert_eq!(Secrets::reveal(&concealed, &env), Ok(text));
        }
    }

    #[test]
    fn a_secret_is_masked_as_tools_quote_and_encode_it() {
        let secrets = secrets(&[r#"it's "a\b" & c"#.to_owned()]);
        for spelled in [
            r#"it'\''s "a\b" & c"#,
            r#"it'"'"'s "a\b" & c"#,
            r#"it''s "a\b" & c"#,
            r#"it's \"a\\b\" & c"#,
            r#"it\'s "a\\b" & c"#,
            r#"it\'s\ \"a\\b\"\ \&\ c"#,
            r"it's &quot;a\b&quot; &amp; c",
            "it%27s%20%22a%5Cb%22%20%26%20c",
        ] {
            assert_eq!(secrets.mask_text(&format!("<{spelled}>")), "<***>");
        }

        // `me:` and `ci-x:` in front, as in an `Authorization: Basic` header.
        assert_eq!(secrets.mask_text("bWU6aXQncyAiYVxiIiAmIGM="), "bWU6***M=");
        assert_eq!(
            secrets.mask_text("Y2kteDppdCdzICJhXGIiICYgYw=="),
            "Y2kteDp***w=="
        );
    }

    #[test]
    fn a_secret_is_masked_as_python_writes_it_and_in_wrapped_base64() {
        let secrets = secrets(&["pä ss'w".to_owned(), "abc".repeat(30)]);
        for spelled in [
            r"p\u00e4 ss'w",
            "p%C3%A4+ss%27w",
            "pä ss&#x27;w",
            r"p\xc3\xa4 ss\'w",
        ] {
            assert_eq!(secrets.mask_text(spelled), "***");
        }

        assert_eq!(
            secrets.mask_text(&format!("{}\n{}\n", "YWJj".repeat(19), "YWJj".repeat(11))),
            "***\n***\n"
        );
    }

    #[test]
    fn each_line_of_a_key_is_masked_whatever_its_ending() {
        let secrets = secrets(&["{\n  first-line\n  second-line\n}\n".to_owned()]);
        assert_eq!(
            secrets.mask_text("{\r\nfirst-line\r\nsecond-line\r\n}"),
            "{\r\n***\r\n***\r\n}"
        );
    }
}
