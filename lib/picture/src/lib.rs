//! Images made fit for any provider. Knows nothing of sessions or files.

use std::io::Cursor;

use image::{DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader, Limits};

/// The largest file that is taken.
pub const MAX_FILE: usize = 32 << 20;
/// A small file can unpack to any size.
const MAX_PIXELS: u64 = 64_000_000;
const MAX_MEMORY: u64 = 512 << 20;
/// Anthropic's limit for a request with many images, which is the least of any provider's.
const MAX_SIDE: u32 = 2_000;
/// In base64 that is under 4 MB, which is Groq's limit.
const MAX_SENT: usize = 2_900_000;

fn format(start: &[u8]) -> Option<ImageFormat> {
    let is_webp = start.get(8..12) == Some(b"WEBP");
    image::guess_format(start)
        .ok()
        .filter(|&format| format.reading_enabled() && (format != ImageFormat::WebP || is_webp))
}

/// The media type of a PNG, JPEG, GIF or WebP file that starts so.
pub fn media_type(start: &[u8]) -> Option<&'static str> {
    format(start).map(|format| format.to_mime_type())
}

/// Checks that `bytes` are a whole image, and gives a smaller one if they are past a provider's limits.
pub fn scaled(bytes: &[u8]) -> Result<Option<Vec<u8>>, String> {
    let format = format(bytes).ok_or("it is not a PNG, JPEG, GIF or WebP image")?;
    if bytes.len() > MAX_FILE {
        return Err(format!("it is over {} MiB", MAX_FILE >> 20));
    }
    let fault = |error: ImageError| format!("it cannot be read as an image: {error}");
    let mut reader = ImageReader::with_format(Cursor::new(bytes), format);
    let mut limits = Limits::default();
    limits.max_alloc = Some(MAX_MEMORY);
    reader.limits(limits);
    let mut decoder = reader.into_decoder().map_err(fault)?;
    let (width, height) = decoder.dimensions();
    if u64::from(width) * u64::from(height) > MAX_PIXELS {
        return Err(format!(
            "it is {width} by {height}, and the limit is {} megapixels",
            MAX_PIXELS / 1_000_000
        ));
    }
    let orientation = decoder.orientation().map_err(fault)?;
    let mut image = DynamicImage::from_decoder(decoder).map_err(fault)?;
    if width.max(height) <= MAX_SIDE && bytes.len() <= MAX_SENT {
        return Ok(None);
    }
    let mut side = width.max(height).min(MAX_SIDE);
    image = image.thumbnail(side, side);
    image.apply_orientation(orientation);
    // Text and lines stay sharp in a PNG, if that is small enough.
    let mut format = if format == ImageFormat::Jpeg { format } else { ImageFormat::Png };
    loop {
        let mut smaller = Cursor::new(Vec::new());
        image.write_to(&mut smaller, format).map_err(fault)?;
        if smaller.get_ref().len() <= MAX_SENT {
            return Ok(Some(smaller.into_inner()));
        }
        if format == ImageFormat::Jpeg {
            side = side / 4 * 3;
        }
        format = ImageFormat::Jpeg;
        image = image.thumbnail(side, side).into_rgb8().into();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn drawn(width: u32, height: u32, format: ImageFormat) -> Vec<u8> {
        let mut file = Cursor::new(Vec::new());
        DynamicImage::new_rgb8(width, height).write_to(&mut file, format).unwrap();
        file.into_inner()
    }

    #[test]
    fn only_a_large_image_is_scaled_and_it_keeps_its_shape() {
        for format in [ImageFormat::Png, ImageFormat::Jpeg, ImageFormat::Gif, ImageFormat::WebP] {
            assert_eq!(scaled(&drawn(20, 10, format)), Ok(None));
            let smaller =
                image::load_from_memory(&scaled(&drawn(4000, 10, format)).unwrap().unwrap()).unwrap();
            assert_eq!((smaller.width(), smaller.height()), (2000, 5));
        }
    }

    #[test]
    fn a_broken_or_huge_image_is_refused() {
        assert!(scaled(&drawn(20, 10, ImageFormat::Png)[..50]).unwrap_err().contains("cannot be read"));
        let mut huge = drawn(1, 1, ImageFormat::Gif);
        huge[6..10].fill(0xff);
        assert!(scaled(&huge).unwrap_err().contains("64 megapixels"));
        assert_eq!(
            [media_type(b"RIFF....WAVEfmt "), media_type(b"BM text"), media_type(b"P1 text")],
            [None; 3]
        );
    }
}
