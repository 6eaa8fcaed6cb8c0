use axum::Router;
use axum::extract::DefaultBodyLimit;
use tokio::runtime::{Builder, Runtime};
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;

/// An HTTP and gRPC server on a free loopback port, which lives as long as this value.
pub struct Loopback {
    pub url: String,
    runtime: Option<Runtime>,
}

impl Loopback {
    pub fn serve(router: Router) -> Loopback {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let incoming = runtime.block_on(async { TcpIncoming::bind(([127, 0, 0, 1], 0).into()) });
        let incoming = incoming.unwrap().with_nodelay(Some(true));
        let url = format!("http://{}", incoming.local_addr().unwrap());
        let routes = router.layer(DefaultBodyLimit::disable()).into();
        let server = Server::builder().accept_http1(true).add_routes(routes);
        runtime.spawn(server.serve_with_incoming(incoming));
        Loopback { url, runtime: Some(runtime) }
    }
}

impl Drop for Loopback {
    fn drop(&mut self) {
        // A reply may still be waiting at a gate, and an ordinary drop would wait with it.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
