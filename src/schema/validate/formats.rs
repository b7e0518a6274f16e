//! The string formats that the API server enforces. It ignores every other name.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::{GeneralPurpose, PAD};
use regex::Regex;

pub(super) enum Outcome {
    Fits,
    /// With an example of the format.
    Unlike(&'static str),
    Unsupported,
}

pub(super) fn check(format: &str, text: &str) -> Outcome {
    const BASE64: GeneralPurpose =
        GeneralPurpose::new(&base64::alphabet::STANDARD, PAD.with_decode_allow_trailing_bits(true));
    let (fits, example) = match format.replace('-', "").as_str() {
        "date" => (is_date(text), "2030-01-31"),
        "datetime" => (is_date_time(text), "2030-01-31T12:00:00Z"),
        "byte" => (!text.is_empty() && BASE64.decode(text).is_ok(), "aGVsbG8="),
        // The server's parser lets a number start with a zero, and ours does not.
        "ipv4" | "cidr" if text.split(['.', '/']).any(|part| part.len() > 1 && part.starts_with('0')) => {
            return Outcome::Unsupported;
        }
        "ipv4" => (text.parse::<IpAddr>().is_ok() && text.contains('.'), "192.0.2.1"),
        "ipv6" => (text.parse::<Ipv6Addr>().is_ok(), "2001:db8::1"),
        "cidr" => (is_cidr(text), "192.0.2.0/24"),
        "uuid" => (is_uuid(text), "123e4567-e89b-12d3-a456-426614174000"),
        "uri" | "email" | "hostname" | "mac" | "duration" | "uuid3" | "uuid4" | "uuid5" | "bsonobjectid" | "isbn"
        | "isbn10" | "isbn13" | "creditcard" | "ssn" | "hexcolor" | "rgbcolor" | "k8sshortname" | "k8slongname" => {
            return Outcome::Unsupported;
        }
        _ => return Outcome::Fits,
    };
    if fits { Outcome::Fits } else { Outcome::Unlike(example) }
}

fn is_date(text: &str) -> bool {
    text.len() == 10 && jiff::civil::Date::strptime("%Y-%m-%d", text).is_ok()
}

fn is_date_time(text: &str) -> bool {
    static TIME: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new("^([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9](.[0-9]+)?([zZ]|[+-][0-9]{2}:[0-9]{2})$")
            .expect("the pattern is valid")
    });
    text.split_once(['T', 't']).is_some_and(|(date, time)| is_date(date) && TIME.is_match(time))
}

fn is_cidr(text: &str) -> bool {
    let Some((address, length)) = text.split_once('/') else { return false };
    let longest = if address.parse::<Ipv4Addr>().is_ok() { 32 } else { 128 };
    address.parse::<IpAddr>().is_ok()
        && !length.starts_with('+')
        && length.parse().is_ok_and(|bits: u8| bits <= longest)
}

/// Each of the four dashes is optional.
fn is_uuid(text: &str) -> bool {
    let mut rest = text;
    for (position, length) in [8, 4, 4, 4, 12].into_iter().enumerate() {
        rest = rest.strip_prefix('-').filter(|_| position > 0).unwrap_or(rest);
        match rest.split_at_checked(length) {
            Some((group, after)) if group.bytes().all(|byte| byte.is_ascii_hexdigit()) => rest = after,
            _ => return false,
        }
    }
    rest.is_empty()
}
