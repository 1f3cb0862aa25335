"""The posterior p(w, θ | rows): its Gaussian approximation, and draws from it."""
