const { MODEL_URL, MAIL_URL, DIRECTORY_URL } = process.env;

async function send(method, url, body) {
  const headers = { authorization: "Bearer dummy-key", "content-type": "application/json" };
  const response = await fetch(url, { method, headers, body: JSON.stringify(body) });
  const text = await response.text();
  if (!response.ok) throw new Error(`HTTP ${response.status}`);
  return text ? JSON.parse(text) : null;
}

const answer = await send("POST", `${MODEL_URL}/v1/chat/completions`, {
  model: "gpt-4o-mini",
  messages: [{ role: "user", content: "Tulis sambutan singkat untuk karyawan baru di tim gudang." }],
});

async function onboard() {
  await send("POST", `${MAIL_URL}/v3/mail/send`, {
    personalizations: [{ to: [{ email: "karyawan418@example.com" }] }],
    from: { email: "hr@example.com" },
    subject: "Selamat bergabung",
    content: [{ type: "text/plain", value: answer.choices[0].message.content }],
  });
  await send("PUT", `${DIRECTORY_URL}/api/v1/groups/00ggudang/users/00u418`, {});
}

for (let attempt = 1; ; attempt++) {
  try {
    await onboard();
    break;
  } catch (error) {
    if (attempt === 3) throw error;
    console.error(`Percobaan ${attempt} gagal (${error.message}), mencoba lagi.`);
    await new Promise((resolve) => setTimeout(resolve, 500));
  }
}
console.log("Selesai: email sambutan terkirim dan akses tim gudang aktif.");
