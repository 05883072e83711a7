# Exposes Paddock's MCP and OAuth endpoints, and nothing else. Put in your own host name:
#   cloudflared tunnel --config config.yml run
tunnel: paddock
ingress:
  - hostname: paddock.example.com
    path: ^/(mcp/?$|oauth/|\.well-known/oauth-)
    service: http://127.0.0.1:7223
  - service: http_status:404
