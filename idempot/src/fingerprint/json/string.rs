//! The canonical spelling of a string: `\"`, `\\`, `\u00xx` for control characters, `\udxxx` for a
//! lone surrogate, and UTF-8 for all else.

use std::io::Write as _;

/// How many bytes at the start of `text` stand for themselves.
#[inline(always)]
fn plain_len(text: &[u8]) -> usize {
    const ONES: u64 = u64::MAX / 0xff;
    let below = |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit)) & !word;
    let (words, tail) = text.as_chunks::<8>();
    for (index, word) in words.iter().enumerate() {
        // Sets the top bit of the first special byte, and perhaps of later ones.
        let word = u64::from_le_bytes(*word);
        let special = below(word, 0x20)
            | below(word ^ (ONES * u64::from(b'"')), 1)
            | below(word ^ (ONES * u64::from(b'\\')), 1);
        if let found @ 1.. = special & (ONES << 7) {
            return index * 8 + found.trailing_zeros() as usize / 8;
        }
    }
    words.len() * 8
        + tail
            .iter()
            .take_while(|byte| !matches!(byte, ..0x20 | b'"' | b'\\'))
            .count()
}

/// The length of the string that `text` begins with. One with escapes is respelled into `out`.
#[inline(always)]
pub(super) fn read(text: &[u8], out: &mut Vec<u8>) -> Option<usize> {
    let plain = 1 + plain_len(&text[1..]);
    match text.get(plain)? {
        b'"' => Some(plain + 1),
        _ => respell(text, plain, out),
    }
}

#[cold]
fn respell(text: &[u8], plain: usize, out: &mut Vec<u8>) -> Option<usize> {
    let (mut run, mut rest) = text.split_at(plain);
    loop {
        out.extend_from_slice(run);
        let point;
        (point, rest) = match rest {
            [b'"', rest @ ..] => {
                out.push(b'"');
                return Some(text.len() - rest.len());
            }
            [b'\\', b'u', ..] => code_point(rest)?,
            [b'\\', letter, rest @ ..] => (unescape(*letter)?.into(), rest),
            _ => return None,
        };
        put_code_point(point, out);
        (run, rest) = rest.split_at(plain_len(rest));
    }
}

fn unescape(letter: u8) -> Option<u8> {
    Some(match letter {
        b'"' | b'\\' | b'/' => letter,
        b'b' => 8,
        b'f' => 12,
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        _ => return None,
    })
}

fn code_point(text: &[u8]) -> Option<(u32, &[u8])> {
    let (first, rest) = code_unit(text)?;
    if let (0xd800..0xdc00, Some((second @ 0xdc00..0xe000, rest))) = (first, code_unit(rest)) {
        return Some((0x10000 + ((first - 0xd800) << 10) + (second - 0xdc00), rest));
    }
    Some((first, rest))
}

fn code_unit(text: &[u8]) -> Option<(u32, &[u8])> {
    let (digits, rest) = text.strip_prefix(br"\u")?.split_at_checked(4)?;
    let unit = digits.iter().try_fold(0, |unit, &digit| {
        Some(unit << 4 | char::from(digit).to_digit(16)?)
    })?;
    Some((unit, rest))
}

fn put_code_point(point: u32, out: &mut Vec<u8>) {
    match char::from_u32(point) {
        Some(special @ ('"' | '\\')) => out.extend_from_slice(&[b'\\', special as u8]),
        Some(plain @ ' '..) => out.extend_from_slice(plain.encode_utf8(&mut [0; 4]).as_bytes()),
        _ => drop(write!(out, "\\u{point:04x}")),
    }
}

pub(crate) fn put_quoted(text: &str, out: &mut Vec<u8>) {
    let mut rest = text.as_bytes();
    out.push(b'"');
    loop {
        let (run, special) = rest.split_at(plain_len(rest));
        out.extend_from_slice(run);
        let Some((&byte, after)) = special.split_first() else {
            break;
        };
        put_code_point(byte.into(), out);
        rest = after;
    }
    out.push(b'"');
}
