//! A site's strings when a field is named by a constant, put together by the compiler.

/// Each piece is text, then a field's name, and whether that stands in a format string.
pub struct Joined<'a>(pub &'a [(&'a str, &'a str, bool)]);

impl Joined<'_> {
    /// How many bytes it has.
    pub const fn size(&self) -> usize {
        self.write(&mut [])
    }

    /// Those bytes.
    pub const fn bytes<const N: usize>(&self) -> [u8; N] {
        let mut bytes = [0; N];
        self.write(&mut bytes);
        bytes
    }

    /// Those bytes as a string.
    pub const fn text(bytes: &[u8]) -> &str {
        match str::from_utf8(bytes) {
            Ok(text) => text,
            Err(_) => panic!("only ASCII was changed"),
        }
    }

    /// Writes what fits, and counts all.
    const fn write(&self, out: &mut [u8]) -> usize {
        let (mut pieces, mut len) = (self.0, 0);
        while let [(text, name, is_format), rest @ ..] = pieces {
            let mut index = 0;
            while index < text.len() + name.len() {
                let (byte, mut times) = match index.checked_sub(text.len()) {
                    None => (text.as_bytes()[index], 1),
                    Some(index) => match name.as_bytes()[index] {
                        b'\n' | 0 => (b' ', 1),
                        brace @ (b'{' | b'}') if *is_format => (brace, 2),
                        byte => (byte, 1),
                    },
                };
                while times > 0 {
                    if len < out.len() {
                        out[len] = byte;
                    }
                    (len, times) = (len + 1, times - 1);
                }
                index += 1;
            }
            pieces = rest;
        }
        len
    }
}
