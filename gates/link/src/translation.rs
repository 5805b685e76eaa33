//! Paths in a mirror, as they are in the client's checkout.

use gates_config::eval::Captures;
use gates_host::bytes::partial_match;
use memchr::memmem;

/// Puts the client's checkout in the place of the mirror, in bytes that come in pieces.
#[derive(Clone)]
pub(crate) struct Translation {
    pub from: String,
    pub to: String,
    /// The end of the last piece, with which `from` may start.
    held: Vec<u8>,
}

impl Translation {
    pub fn new(from: String, to: String) -> Translation {
        let held = Vec::new();
        Translation { from, to, held }
    }

    pub fn push(&mut self, piece: &[u8], is_last: bool) -> Vec<u8> {
        let mut bytes = std::mem::take(&mut self.held);
        bytes.extend_from_slice(piece);

        let mut translated = Vec::with_capacity(bytes.len());
        let mut done = 0;
        for start in memmem::find_iter(&bytes, &self.from) {
            translated.extend_from_slice(&bytes[done..start]);
            translated.extend_from_slice(self.to.as_bytes());
            done = start + self.from.len();
        }

        let rest = &bytes[done..];
        let held = if is_last {
            0
        } else {
            partial_match(rest, self.from.as_bytes())
        };
        let (sure, unsure) = rest.split_at(rest.len() - held);
        translated.extend_from_slice(sure);
        self.held = unsure.to_vec();
        translated
    }

    pub fn in_json(&self, json: &str) -> String {
        let escaped = |text: &str| {
            let quoted = serde_json::Value::from(text).to_string();
            quoted[1..quoted.len() - 1].to_owned()
        };
        json.replace(&escaped(&self.from), &escaped(&self.to))
    }
}

/// Only whole paths, since a checkout's own may be as short as `/p`.
pub(crate) fn translate_captures(captures: &Captures, from: &str, to: &str) -> Captures {
    let mut translated = captures.clone();
    for capture in translated.values_mut() {
        if let Some(rest) = capture.text.strip_prefix(from)
            && (rest.is_empty() || rest.starts_with('/'))
        {
            capture.text = format!("{to}{rest}");
        }
    }
    translated
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_translated_wherever_the_output_is_cut() {
        let output = b"/m/p/a.c: in /m/m/p and /m/";
        for cut in 0..output.len() {
            let mut translation = Translation::new("/m/p".to_owned(), "C:/here".to_owned());
            let mut translated = translation.push(&output[..cut], false);
            translated.extend(translation.push(&output[cut..], false));
            translated.extend(translation.push(&[], true));

            assert_eq!(translated, b"C:/here/a.c: in /mC:/here and /m/", "{cut}");
        }
    }
}
