//! The rules for one name in a path.

pub(super) const NOT_UNICODE: &str = "it is not valid Unicode";
pub(super) const STAGING_PREFIX: &str = ".lanfirst-";
/// The hex digits after the prefix.
pub(super) const STAGING_DIGITS: usize = 16;

pub(super) fn is_staging_name(name: &[u8]) -> bool {
    let digits = name.strip_prefix(STAGING_PREFIX.as_bytes());
    digits.is_some_and(|digits| digits.len() == STAGING_DIGITS && digits.iter().all(u8::is_ascii_hexdigit))
}

/// Checks that `name` stands for exactly one entry of the folder it is joined to.
pub(super) fn check_component(name: &[u8], windows: bool) -> Result<(), &'static str> {
    match name {
        b"" => Err("it has an empty name"),
        b"." | b".." => Err("it would lead out of its place"),
        _ if name.contains(&b'/') => Err("a name contains a slash"),
        _ if name.contains(&0) => Err("a name contains a zero byte"),
        _ if windows => check_windows_name(name),
        _ => Ok(()),
    }
}

fn check_windows_name(name: &[u8]) -> Result<(), &'static str> {
    let forbidden = |byte: &u8| *byte < b' ' || br#"<>:"\|?*"#.contains(byte);
    if name.iter().any(forbidden) {
        return Err(r#"Windows forbids control characters and < > : " \ | ? * in names"#);
    }
    if matches!(name.last(), Some(b'.' | b' ')) {
        return Err("Windows forbids a name that ends in a dot or a space");
    }
    let stem = name.split(|&byte| byte == b'.').next().unwrap_or(name);
    let is_device = match &stem.trim_ascii_end().to_ascii_uppercase()[..] {
        b"CON" | b"PRN" | b"AUX" | b"NUL" | b"CONIN$" | b"CONOUT$" => true,
        // The two-byte digits are the superscripts ¹, ² and ³.
        [b'C', b'O', b'M', digit @ ..] | [b'L', b'P', b'T', digit @ ..] => {
            matches!(digit, [b'0'..=b'9'] | [0xc2, 0xb9 | 0xb2 | 0xb3])
        }
        _ => false,
    };
    if is_device {
        return Err("Windows reserves the name for a device");
    }
    Ok(())
}
