//! The exchange of RFC 4752: set up a context, then choose no security layer.

use libgssapi::context::{ClientCtx, CtxFlags, SecurityContext};
use libgssapi::name::Name;
use libgssapi::oid::{GSS_MECH_KRB5, GSS_NT_HOSTBASED_SERVICE};
use tidegate::ErrorKind;
use tidegate::security::{PermanentError, SaslExchange, SaslMechanism};

use super::Kerberos;
use super::tickets::{Tickets, failure};
use crate::Result;

/// A bit of the offer's first byte. Kafka leaves protection to TLS.
const NO_SECURITY_LAYER: u8 = 1;

pub(super) struct Gssapi {
    service_name: String,
    tickets: Tickets,
}

impl Gssapi {
    pub(super) fn new(settings: Kerberos) -> Self {
        Self { service_name: settings.service_name.clone(), tickets: Tickets::new(settings) }
    }

    /// This may ask the KDC for a ticket to the broker. The later steps only compute.
    async fn first_step(&self, host: &str) -> Result<(ClientCtx, Vec<u8>)> {
        let target = format!("{}@{host}", self.service_name);
        let what = format!("cannot get a ticket for {}/{host}", self.service_name);
        let step = move |credential| {
            let failed = |error| failure(&what, error);
            let target =
                Name::new(target.as_bytes(), Some(GSS_NT_HOSTBASED_SERVICE)).map_err(failed)?;
            // The broker must prove its identity too.
            let flags = CtxFlags::GSS_C_MUTUAL_FLAG
                | CtxFlags::GSS_C_SEQUENCE_FLAG
                | CtxFlags::GSS_C_INTEG_FLAG;
            let mut context = ClientCtx::new(Some(credential), target, flags, Some(GSS_MECH_KRB5));
            let token = step(&mut context, None).map_err(failed)?;
            Ok((context, token))
        };
        self.tickets.with_credential(step).await
    }
}

impl SaslMechanism for Gssapi {
    fn name(&self) -> &str {
        "GSSAPI"
    }

    async fn log_in(&self, exchange: &mut SaslExchange<'_>) -> Result<()> {
        let unproven = |error| failure("the broker did not prove its identity", error);
        let (mut context, token) = self.first_step(exchange.host()).await?;
        let reply = exchange.send(&token).await;
        if reply.as_ref().is_err_and(|error| error.kind() == ErrorKind::Authentication) {
            self.tickets.on_refused().await;
        }
        let mut reply = reply?;
        while !context.is_complete() {
            let token = step(&mut context, Some(&reply)).map_err(unproven)?;
            reply = exchange.send(&token).await?;
        }

        let offer = context.unwrap(&reply).map_err(unproven)?.to_vec();
        if !matches!(offer[..], [layers, _, _, _] if layers & NO_SECURITY_LAYER != 0) {
            return Err(PermanentError::new("the broker insists on a SASL security layer").into());
        }
        // With no layer there is no largest message, and no other identity is asked for.
        let choice =
            context.wrap(false, &[NO_SECURITY_LAYER, 0, 0, 0]).map(|wrapped| wrapped.to_vec());
        let choice = choice.map_err(|error| failure("cannot answer the broker's offer", error))?;
        exchange.send(&choice).await?;
        Ok(())
    }
}

fn step(context: &mut ClientCtx, reply: Option<&[u8]>) -> Result<Vec<u8>, libgssapi::error::Error> {
    Ok(context.step(reply, None)?.map(|token| token.to_vec()).unwrap_or_default())
}
