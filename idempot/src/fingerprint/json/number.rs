//! The canonical spelling of a number, with every digit kept: plain decimal while that takes at
//! most [`PADDING`] zeros, and otherwise the significant digits, `e` and the exponent.

use std::io::Write as _;
use std::iter::repeat_n;

const PADDING: usize = 20;

#[inline]
fn split_digits(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let count = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
    (count > 0).then(|| text.split_at(count))
}

/// The length of the number that `text` begins with. One that is not canonical is respelled into
/// `out`.
#[inline]
pub(super) fn read(text: &[u8], out: &mut Vec<u8>) -> Option<usize> {
    let negative = text.starts_with(b"-");
    let (whole, rest) = split_digits(&text[usize::from(negative)..])?;
    if whole.len() > 1 && whole[0] == b'0' {
        return None;
    }
    let (fraction, rest) = match rest {
        [b'.', rest @ ..] => split_digits(rest)?,
        _ => (&[][..], rest),
    };
    let (exponent, rest) = match rest {
        [b'e' | b'E', rest @ ..] => read_exponent(rest).map(|(value, rest)| (Some(value), rest))?,
        _ => (None, rest),
    };
    let canonical = exponent.is_none()
        && whole.len() + fraction.len() <= PADDING
        && fraction.last() != Some(&b'0')
        && !(negative && whole == b"0");
    if !canonical {
        respell(negative, whole, fraction, exponent.unwrap_or(0), out);
    }
    Some(text.len() - rest.len())
}

/// `None` also for an exponent past 64 bits, whose document is then compared as bytes.
fn read_exponent(text: &[u8]) -> Option<(i64, &[u8])> {
    let signed = matches!(text.first(), Some(b'+' | b'-'));
    let (_, rest) = split_digits(&text[usize::from(signed)..])?;
    Some((
        str::from_utf8(&text[..text.len() - rest.len()])
            .ok()?
            .parse()
            .ok()?,
        rest,
    ))
}

#[cold]
fn respell(negative: bool, whole: &[u8], fraction: &[u8], exponent: i64, out: &mut Vec<u8>) {
    let all = || whole.iter().chain(fraction).copied();
    let total = whole.len() + fraction.len();
    let leading = all().take_while(|&digit| digit == b'0').count();
    if leading == total {
        return out.push(b'0');
    }
    let trailing = all().rev().take_while(|&digit| digit == b'0').count();
    let count = total - leading - trailing;
    let mut digits = all().skip(leading).take(count);
    // The number is `digits` times ten to this power.
    let power = i128::from(exponent) + trailing as i128 - fraction.len() as i128;
    let before_point = count as i128 + power;

    out.extend(negative.then_some(b'-'));
    if power > PADDING as i128 || before_point < -(PADDING as i128) {
        out.extend(digits);
        let _ = write!(out, "e{power}");
    } else if power >= 0 {
        out.extend(digits.chain(repeat_n(b'0', power as usize)));
    } else if before_point > 0 {
        out.extend(digits.by_ref().take(before_point as usize));
        out.push(b'.');
        out.extend(digits);
    } else {
        out.extend_from_slice(b"0.");
        out.extend(repeat_n(b'0', -before_point as usize).chain(digits));
    }
}
