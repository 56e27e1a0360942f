// A sign-in link has its token after the `#`, which a browser sends to no server and no proxy's log.

async function signIn(token) {
  const errorText = document.querySelector(".form-error");
  try {
    const reply = await fetch("/api/sign-in", {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify({ token }),
    });
    if (!reply.ok) errorText.textContent = (await reply.json()).detail;
    else if (location.pathname === "/sign-in") location.replace("/");
    else location.reload();
  } catch {
    errorText.textContent = "The console does not answer. Is it still running?";
  }
}

function followLink() {
  const token = location.hash.slice(1);
  if (!token || location.pathname !== "/sign-in") return;
  history.replaceState(null, "", "/sign-in");
  signIn(token);
}

document.querySelector("form").addEventListener("submit", (event) => {
  event.preventDefault();
  signIn(document.querySelector("input").value);
});
addEventListener("hashchange", followLink);
followLink();
