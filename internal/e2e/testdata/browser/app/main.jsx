import React, { useState } from 'react';
import { createRoot } from 'react-dom/client';

function SignUp() {
  const [form, setForm] = useState({ name: '', password: '', plan: 'free', terms: false, notes: '' });
  const [sent, setSent] = useState(null);
  const change = (key) => (event) => setForm({ ...form, [key]: event.target.value });
  const submit = (event) => {
    event.preventDefault();
    console.error('no backend for', form);
    setSent(form);
  };
  return (
    <main style={{ fontFamily: 'sans-serif', background: 'rgb(0, 128, 255)', padding: 40 }}>
      <h1>Join us</h1>
      <form onSubmit={submit}>
        <label>Name <input value={form.name} onChange={change('name')} /></label>
        <label>Password <input type="password" value={form.password} onChange={change('password')} /></label>
        <label>Plan <select value={form.plan} onChange={change('plan')}><option value="free">Free</option><option value="pro">Pro</option></select></label>
        <label><input type="checkbox" checked={form.terms} onChange={(event) => setForm({ ...form, terms: event.target.checked })} /> Terms</label>
        <label>Notes <input type="file" onChange={async (event) => setForm({ ...form, notes: await event.target.files[0].text() })} /></label>
        <button disabled={!form.terms || !form.notes}>Send</button>
      </form>
      {sent && <p role="status">Welcome, {sent.name}, on {sent.plan}: {sent.notes}</p>}
    </main>
  );
}

createRoot(document.getElementById('root')).render(<SignUp />);
