//! A response body that ends when its token is revoked.

use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body::Frame;
use tokio::sync::OwnedSemaphorePermit;
use tokio_util::sync::{CancellationToken, WaitForCancellationFutureOwned};
use tonic::Status;
use tonic::body::Body;

pub struct Guarded {
    inner: Body,
    revoked: Pin<Box<WaitForCancellationFutureOwned>>,
    _open: OwnedSemaphorePermit,
}

impl Guarded {
    pub fn new(inner: Body, revoked: CancellationToken, open: OwnedSemaphorePermit) -> Self {
        Self { inner, revoked: Box::pin(revoked.cancelled_owned()), _open: open }
    }
}

impl http_body::Body for Guarded {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        if !self.inner.is_end_stream() && self.revoked.as_mut().poll(context).is_ready() {
            self.inner = Body::empty();
            let refusal = Status::unauthenticated("the token has been revoked").into_http::<()>();
            return Poll::Ready(Some(Ok(Frame::trailers(refusal.into_parts().0.headers))));
        }
        Pin::new(&mut self.inner).poll_frame(context)
    }

    fn is_end_stream(&self) -> bool {
        self.inner.is_end_stream()
    }
}
