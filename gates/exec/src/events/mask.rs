//! Keeps secrets out of output, wherever the reads happen to cut it.

use std::sync::Arc;

use gates_host::bytes::partial_match;

use super::secrets::Secrets;

const MASK: &[u8] = b"***";

impl Secrets {
    /// The text with `***` in place of each secret.
    pub fn mask_text(self: &Arc<Self>, text: &str) -> String {
        let masked = Masker::new(self.clone()).push(text.as_bytes(), true);
        String::from_utf8_lossy(&masked).into_owned()
    }
}

/// Masks one stream. Each run of bytes that belong to any secret becomes one `***`.
pub(crate) struct Masker {
    secrets: Arc<Secrets>,
    /// The end of the stream so far, which may yet turn out to start a secret.
    held: Vec<u8>,
    /// How many of the held bytes are already known to be secret.
    held_secret_bytes: usize,
    /// The last byte that went out was secret, so the next secret byte needs no `***` of its own.
    is_in_mask: bool,
}

impl Masker {
    pub fn new(secrets: Arc<Secrets>) -> Masker {
        Masker {
            secrets,
            held: Vec::new(),
            held_secret_bytes: 0,
            is_in_mask: false,
        }
    }

    /// Takes the next bytes, and returns those that are safe to show. Nothing is held back from
    /// the last chunk.
    pub fn push(&mut self, chunk: &[u8], is_last: bool) -> Vec<u8> {
        let mut bytes = std::mem::take(&mut self.held);
        bytes.extend_from_slice(chunk);

        let ranges = self.secret_ranges(&bytes);
        let hold = if is_last {
            0
        } else {
            self.bytes_to_hold(&bytes)
        };
        self.held = bytes.split_off(bytes.len() - hold);
        self.held_secret_bytes = 0;

        if ranges.is_empty() {
            self.is_in_mask &= bytes.is_empty();
            return bytes;
        }
        self.mask(&bytes, &ranges)
    }

    /// The start and end of each secret in the bytes, in order. The ranges may overlap.
    fn secret_ranges(&self, bytes: &[u8]) -> Vec<(usize, usize)> {
        let mut ranges = Vec::new();
        if self.held_secret_bytes > 0 {
            ranges.push((0, self.held_secret_bytes));
        }

        for needle in &self.secrets.needles {
            let length = needle.finder.needle().len();
            let mut from = 0;
            while let Some(offset) = needle.finder.find(&bytes[from..]) {
                let start = from + offset;
                ranges.push((start, start + length));

                // One byte on, not one match on: a secret may overlap itself.
                from = start + 1;
            }
        }

        ranges.sort_unstable();
        ranges
    }

    /// The length of the longest end of the bytes that may be the start of a secret.
    fn bytes_to_hold(&self, bytes: &[u8]) -> usize {
        let needles = self.secrets.needles();
        needles
            .map(|needle| partial_match(bytes, needle))
            .max()
            .unwrap_or(0)
    }

    /// Masks the bytes that go out. The ranges may reach past them, into the held bytes.
    fn mask(&mut self, released: &[u8], ranges: &[(usize, usize)]) -> Vec<u8> {
        let mut masked = Vec::with_capacity(released.len());
        let mut position = 0;

        for &(start, end) in ranges {
            if start > released.len() {
                break;
            }

            if start > position {
                masked.extend_from_slice(&released[position..start]);
                self.is_in_mask = false;
            }
            if start < released.len() && !self.is_in_mask {
                masked.extend_from_slice(MASK);
                self.is_in_mask = true;
            }
            position = position.max(end);
        }

        if position < released.len() {
            masked.extend_from_slice(&released[position..]);
            self.is_in_mask = false;
        }

        self.held_secret_bytes = position.saturating_sub(released.len());
        masked
    }
}

#[cfg(test)]
mod tests {
    use gates_host::env::Env;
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

    fn is_secret_byte(text: &[u8], at: usize, values: &[String]) -> bool {
        values.iter().any(|value| {
            (at.saturating_sub(value.len() - 1)..=at)
                .any(|from| text[from..].starts_with(value.as_bytes()))
        })
    }

    /// The rule, written as plainly as possible.
    fn model(text: &[u8], values: &[String]) -> Vec<u8> {
        let mut out = Vec::new();
        for (at, &byte) in text.iter().enumerate() {
            if !is_secret_byte(text, at, values) {
                out.push(byte);
            } else if at == 0 || !is_secret_byte(text, at - 1, values) {
                out.extend(MASK);
            }
        }
        out
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 3000,
            rng_seed: RngSeed::Fixed(3),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn any_split_of_the_stream_masks_the_same(
            values in prop::collection::vec("[ab]{1,5}", 1..4),
            chunks in prop::collection::vec("[abc]{0,6}", 0..10),
        ) {
            let mut masker = Masker::new(secrets(&values));
            let mut out = Vec::new();
            for chunk in &chunks {
                out.extend(masker.push(chunk.as_bytes(), false));
            }
            out.extend(masker.push(b"", true));

            let expected = model(chunks.concat().as_bytes(), &values);
            prop_assert_eq!(String::from_utf8(out), String::from_utf8(expected));
        }

        #[test]
        fn concealed_text_is_revealed_whole(
            values in prop::collection::vec("[ab]{2,4}\n?", 1..4),
            text in "[abc\n]{0,30}",
        ) {
            let mut env = Env::default();
            for (index, value) in values.iter().enumerate() {
                env.set(format!("S{index}"), value);
            }

            let concealed = secrets(&values).conceal(&text);

            prop_assert!(values.iter().all(|value| !concealed.contains(value.trim())));
            prop_assert_eq!(Secrets::try_reveal(&concealed, &env), Ok(text));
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
