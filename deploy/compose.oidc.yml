# Lets people sign in with your OpenID Connect provider, which the dashboard must then be able to reach.
services:
  dashboard:
    environment:
      WITHY_TOKEN_FILE: /run/withy/tokens/dashboard/token
      WITHY_OIDC_ISSUER:
      WITHY_OIDC_CLIENT_ID:
      WITHY_OIDC_CLIENT_SECRET:
      WITHY_OIDC_ALLOW:
      WITHY_OIDC_MONTHLY_USD:
    volumes:
      - dashboard-token:/run/withy/tokens/dashboard:ro
    networks: [outside]
