//! Durations, sizes and version numbers, as they are written.

use std::time::Duration;

const TEN_YEARS_IN_SECONDS: f64 = 3.2e8;

/// Reads `500ms`, `90s`, `1.5h` or `1h 30m`. Zero is no duration, and neither is one above ten years.
pub fn parse_duration(text: &str) -> Option<Duration> {
    let mut rest = text.trim();
    let mut seconds = 0.0;
    while !rest.is_empty() {
        let (number, tail) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit() && c != '.')?);
        let tail = tail.trim_start();
        let (unit, tail) = tail.split_at(
            tail.find(|c: char| !c.is_ascii_alphabetic())
                .unwrap_or(tail.len()),
        );
        let scale = match unit {
            "ms" => 0.001,
            "s" | "sec" => 1.0,
            "m" | "min" => 60.0,
            "h" => 3600.0,
            "d" => 86_400.0,
            _ => return None,
        };

        seconds += number.parse::<f64>().ok()? * scale;
        rest = tail.trim_start();
    }

    if seconds <= 0.0 || seconds >= TEN_YEARS_IN_SECONDS {
        return None;
    }

    Some(Duration::from_secs_f64(seconds))
}

/// Reads `500M`, `10G` or `1.5 GiB`. Every unit is a power of 1024.
pub fn parse_size(text: &str) -> Option<u64> {
    let text = text.trim();
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.')?);
    let power = match unit
        .trim()
        .to_uppercase()
        .trim_end_matches('B')
        .trim_end_matches('I')
    {
        "K" => 1,
        "M" => 2,
        "G" => 3,
        "T" => 4,
        _ => return None,
    };

    let bytes = (number.parse::<f64>().ok()? * 1024f64.powi(power)) as u64;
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
