//! The arguments of a native hook, read as Python's argparse would.

/// A hook's arguments. A flag is looked up by all its names, such as `-f` and `--fix`.
pub(crate) struct Flags<'a> {
    /// The flags that take no value.
    switches: Vec<&'a str>,
    /// The flags that take a value, each with its value.
    options: Vec<(&'a str, &'a str)>,
}

impl<'a> Flags<'a> {
    /// `None` if an argument is not among `switches` and `options`, or an option lacks its value.
    pub(crate) fn parse(
        args: &'a [String],
        switches: &[&str],
        options: &[&str],
    ) -> Option<Flags<'a>> {
        let mut flags = Flags {
            switches: Vec::new(),
            options: Vec::new(),
        };

        let mut words = args.iter().map(String::as_str);
        while let Some(word) = words.next() {
            match word.split_once('=') {
                Some((name, value)) if options.contains(&name) => flags.options.push((name, value)),
                None if options.contains(&word) => {
                    let value = words.next().filter(|value| !value.starts_with('-'))?;
                    flags.options.push((word, value));
                }
                None if switches.contains(&word) => flags.switches.push(word),
                _ => return None,
            }
        }
        Some(flags)
    }

    /// Whether a switch was given.
    pub(crate) fn has(&self, names: &[&str]) -> bool {
        self.switches.iter().any(|name| names.contains(name))
    }

    /// Every value of an option, in order.
    pub(crate) fn values(&self, names: &[&str]) -> Vec<&'a str> {
        self.options
            .iter()
            .filter(|(name, _)| names.contains(name))
            .map(|(_, value)| *value)
            .collect()
    }

    /// The last value of an option.
    pub(crate) fn value(&self, names: &[&str]) -> Option<&'a str> {
        self.values(names).pop()
    }
}
