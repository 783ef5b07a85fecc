//! Sizes in bytes.

use bytesize::ByteSize;

/// Parses `4GiB` or `500MB`. A number alone is bytes, unless it is too few to have been meant so.
pub fn memory(text: &str) -> Result<ByteSize, String> {
    let text = text.trim();
    let size: ByteSize =
        text.parse().map_err(|_| "expected a size such as 512MiB, 4GiB or 500MB")?;
    if !text.ends_with(char::is_alphabetic) && size < ByteSize::mib(1) {
        return Err(format!("it has no unit: write {text}MiB or {text}GiB, or for bytes {text}B"));
    }
    Ok(size)
}
