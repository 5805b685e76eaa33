//! Durations, sizes and version numbers, as they are written.

use std::time::Duration;

const TEN_YEARS_IN_SECONDS: f64 = 3.2e8;

/// Splits off the leading digits and dots. `None` if they are no number.
fn split_number(text: &str) -> Option<(f64, &str)> {
    let rest = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    let number = text[..text.len() - rest.len()].parse().ok()?;

    Some((number, rest.trim_start()))
}

/// Reads `500ms`, `90s`, `1.5h` or `1h 30m`. Zero is refused, and so is more than ten years.
pub fn parse_duration(text: &str) -> Option<Duration> {
    let mut rest = text.trim();
    let mut seconds = 0.0;
    while !rest.is_empty() {
        let (number, from_unit) = split_number(rest)?;
        let tail = from_unit.trim_start_matches(|c: char| c.is_ascii_alphabetic());
        let unit = &from_unit[..from_unit.len() - tail.len()];

        let scale = match unit {
            "ms" => 0.001,
            "s" | "sec" => 1.0,
            "m" | "min" => 60.0,
            "h" => 3600.0,
            "d" => 86_400.0,
            _ => return None,
        };

        seconds += number * scale;
        rest = tail.trim_start();
    }

    if seconds <= 0.0 || seconds >= TEN_YEARS_IN_SECONDS {
        return None;
    }

    Some(Duration::from_secs_f64(seconds))
}

/// Reads `500M`, `10G` or `1.5 GiB`. Every unit is a power of 1024.
pub fn parse_size(text: &str) -> Option<u64> {
    let (number, unit) = split_number(text.trim())?;
    let unit = unit.to_uppercase();

    let power = match unit.trim_end_matches('B').trim_end_matches('I') {
        "K" => 1,
        "M" => 2,
        "G" => 3,
        "T" => 4,
        _ => return None,
    };

    let bytes = (number * 1024f64.powi(power)) as u64;
    if bytes == 0 { None } else { Some(bytes) }
}

/// Reads `2.28` or `3.4.30`, for comparing.
pub fn parse_version_number(text: &str) -> Option<Vec<u32>> {
    let parts: Vec<u32> = text
        .trim()
        .split('.')
        .map(|part| part.parse().ok())
        .collect::<Option<_>>()?;
    if parts.len() > 1 { Some(parts) } else { None }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations() {
        for (text, millis) in [
            ("500ms", 500),
            (" 90 s ", 90_000),
            ("1.5h", 5_400_000),
            ("1h 30min", 5_400_000),
            ("1d1s", 86_401_000),
        ] {
            assert_eq!(
                parse_duration(text),
                Some(Duration::from_millis(millis)),
                "{text}"
            );
        }
        for text in [
            "", "10", "s", "0s", "-1s", "1h30", "1.2.3s", "1w", "4000d", "1é",
        ] {
            assert_eq!(parse_duration(text), None, "{text}");
        }
    }

    #[test]
    fn sizes() {
        for (text, bytes) in [
            ("1k", 1 << 10),
            ("500MB", 500 << 20),
            (" 1.5 GiB ", 3 << 29),
            ("2T", 2 << 40),
        ] {
            assert_eq!(parse_size(text), Some(bytes), "{text}");
        }
        for text in ["", "10", "G", "0G", "-1G", "10B", "1P"] {
            assert_eq!(parse_size(text), None, "{text}");
        }
    }
}
