//! Scales an image down to what providers take.

use std::io::Cursor;

use base64::prelude::{BASE64_STANDARD, Engine};
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, ImageResult, Limits};
use withy_run::transcript::Image;

/// Providers scale anything larger down themselves.
const LONGEST_SIDE: u32 = 1_568;
const MAX_BYTES: usize = 600_000;
/// The memory limit for an image's decoded pixels.
const DECODED_BYTES: u64 = 256 << 20;

pub(crate) fn is_one(bytes: &[u8]) -> bool {
    matches!(
        image::guess_format(bytes),
        Ok(ImageFormat::Png | ImageFormat::Jpeg | ImageFormat::Gif | ImageFormat::WebP)
    )
}

/// The scaled image and its caption. Always re-encoded, since a damaged image makes the provider refuse every later request.
pub(crate) fn fit(bytes: &[u8]) -> Result<(Image, String), String> {
    let fitted = decode(bytes).and_then(|whole| {
        let mut caption = format!("An image of {} by {} pixels", whole.width(), whole.height());
        let (picture, shown) = shrink(&whole)?;
        if shown != (whole.width(), whole.height()) {
            caption += &format!(", shown at {} by {}", shown.0, shown.1);
        }
        Ok((picture, format!("[{caption}.]")))
    });
    fitted.map_err(|error| format!("the image is damaged or too large ({error})"))
}

fn decode(bytes: &[u8]) -> ImageResult<DynamicImage> {
    let mut decoder = ImageReader::new(Cursor::new(bytes)).with_guessed_format()?.into_decoder()?;
    let mut limits = Limits::default();
    limits.max_alloc = Some(DECODED_BYTES);
    limits.reserve(decoder.total_bytes())?;
    let orientation = decoder.orientation()?;
    let mut image = DynamicImage::from_decoder(decoder)?;
    image.apply_orientation(orientation);
    Ok(image)
}

/// PNG keeps the text of a screenshot sharp, and JPEG makes a photograph small.
fn shrink(whole: &DynamicImage) -> ImageResult<(Image, (u32, u32))> {
    let mut side = LONGEST_SIDE;
    loop {
        let is_small = whole.width().max(whole.height()) <= side;
        let image = if is_small { whole.clone() } else { whole.thumbnail(side, side) };
        for format in [ImageFormat::Png, ImageFormat::Jpeg] {
            let mut bytes = Cursor::new(Vec::new());
            match format {
                ImageFormat::Png => image.to_rgba8().write_to(&mut bytes, format)?,
                _ => image.to_rgb8().write_to(&mut bytes, format)?,
            }
            if bytes.get_ref().len() <= MAX_BYTES {
                let base64 = BASE64_STANDARD.encode(bytes.into_inner());
                return Ok((
                    Image { media_type: format.to_mime_type().into(), base64 },
                    (image.width(), image.height()),
                ));
            }
        }
        side = side * 2 / 3;
    }
}
