// Drives a paddockd through the e2b package, as a program written for E2B would.
const assert = require('node:assert/strict')
const http = require('node:http')
const { test } = require('node:test')
const e2b = require('e2b')
const { Sandbox } = e2b

async function until(condition) {
  for (const deadline = Date.now() + 60_000; !(await condition()); ) {
    assert.ok(Date.now() < deadline, `never came true: ${condition}`)
    await new Promise((resolve) => setTimeout(resolve, 50))
  }
}

function withSandbox(name, options, body) {
  test(name, async () => {
    const sandbox = await Sandbox.create(options)
    try {
      await body(sandbox, async (line, opts) => (await sandbox.commands.run(line, opts)).stdout.trim())
    } finally {
      await sandbox.kill()
    }
  })
}

// Stands in for wildcard DNS.
function visit(host, headers) {
  return new Promise((resolve, reject) => {
    http.get(`${process.env.E2B_API_URL}/page`, { headers: { host, ...headers } }, async (response) => {
      resolve(`${response.statusCode} ${(await response.toArray()).join('')}`)
    }).on('error', reject)
  })
}

const metadata = { 'a key': 'a & b=%20' }
withSandbox('create, list, connect, info, timeout and kill', { metadata }, async (sandbox) => {
  const other = await Sandbox.create()
  const ids = async (pages) => (await pages.nextItems()).map((each) => each.sandboxId)
  assert.deepEqual(await ids(Sandbox.list({ query: { metadata } })), [sandbox.sandboxId])
  const pages = Sandbox.list({ limit: 1 })
  assert.deepEqual([await ids(pages), await ids(pages), pages.hasNext], [[other.sandboxId], [sandbox.sandboxId], false])
  await sandbox.setTimeout(48 * 3600_000)
  assert.ok(await (await Sandbox.connect(sandbox.sandboxId)).isRunning())
  const info = await sandbox.getInfo()
  assert.deepEqual([info.state, info.metadata, info.endAt - info.startedAt > 47 * 3600_000], ['running', metadata, true])
  await other.setTimeout(1000)
  await until(async () => !(await other.isRunning()))
  assert.equal(await Sandbox.kill(other.sandboxId), false)
  await assert.rejects(Sandbox.connect(other.sandboxId), e2b.NotFoundError)
  await assert.rejects(Sandbox.create({ apiKey: 'e2b_00' }), e2b.AuthenticationError)
})

withSandbox('commands', { envs: { A: 'sandbox', B: 'sandbox' } }, async (sandbox, run) => {
  assert.equal(await run('echo $A $B $PWD', { envs: { B: 'command' }, cwd: '/tmp' }), 'sandbox command /tmp')
  assert.equal((await run('yes é | head -n 200000')).length, 399_999)
  await assert.rejects(run('echo no >&2; exit 3'), { exitCode: 3, stderr: 'no\n' })
  await assert.rejects(run('true', { user: 'root' }), /not supported/)
  const sleeper = await sandbox.commands.run('sleep 600', { background: true })
  await run(`kill -0 ${sleeper.pid}`)
  assert.deepEqual((await sandbox.commands.list()).map((each) => each.pid), [sleeper.pid])
  assert.equal(await sleeper.kill(), true)
  await assert.rejects(sleeper.wait(), e2b.CommandExitError)
  assert.equal(await sandbox.commands.kill(99999), false)
  await assert.rejects(run('sleep 600', { timeoutMs: 500 }), e2b.TimeoutError)
  await until(async () => (await sandbox.commands.list()).length === 0)
})

withSandbox('streams and stdin', {}, async (sandbox) => {
  let seen = ''
  const cat = await sandbox.commands.run('cat', { background: true, stdin: true, onStdout: (text) => { seen += text } })
  await sandbox.commands.sendStdin(cat.pid, 'one')
  await until(() => seen === 'one')
  await cat.disconnect()
  const again = await sandbox.commands.connect(cat.pid)
  await sandbox.commands.sendStdin(cat.pid, 'two')
  await sandbox.commands.closeStdin(cat.pid)
  assert.equal((await again.wait()).stdout, 'two')
})

withSandbox('terminals', {}, async (sandbox) => {
  let screen = ''
  const shell = await sandbox.pty.create({ cols: 80, rows: 24, onData: (data) => { screen += Buffer.from(data) } })
  const type = (text) => sandbox.pty.sendInput(shell.pid, Buffer.from(text))
  await type('stty size\n')
  await until(() => screen.includes('24 80'))
  await type('exit 7\n')
  await assert.rejects(shell.wait(), { exitCode: 7 })
  const sized = await sandbox.pty.create({ cols: 80, rows: 24, onData: (data) => { screen += Buffer.from(data) } })
  await sandbox.pty.sendInput(sized.pid, Buffer.from('while sleep 0.1; do stty size; done\n'))
  await until(async () => {
    await sandbox.pty.resize(sized.pid, { cols: 120, rows: 40 })
    return screen.includes('40 120')
  })
  assert.equal(await sandbox.pty.kill(sized.pid), true)
})

withSandbox('files', {}, async ({ files }, run) => {
  assert.equal((await files.write('a/b c.txt', 'text')).path, '/home/user/a/b c.txt')
  await files.write([{ path: '/tmp/x/one', data: '1' }, { path: 'a/empty', data: '' }])
  const large = require('node:crypto').randomBytes(5 << 20)
  await files.write('large', new Blob([large]), { gzip: true })
  assert.ok(large.equals(await files.read('large', { format: 'bytes' })))
  assert.deepEqual([await files.read('~/a/b c.txt'), await files.read('a/empty'), await run('cat /tmp/x/one')], ['text', '', '1'])
  assert.deepEqual([await files.makeDir('a/d'), await files.makeDir('a/d')], [true, false])
  await files.rename('/tmp/x/one', 'a/d/one')
  assert.deepEqual((await files.list('a', { depth: 2 })).map((each) => each.name), ['b c.txt', 'd', 'one', 'empty'])
  const { size, mode, owner, type } = await files.getInfo('a/b c.txt')
  assert.deepEqual([size, mode, owner, type], [4, 0o644, 'user', 'file'])
  await files.remove('a')
  assert.equal(await files.exists('a'), false)
  await assert.rejects(files.read('a'), e2b.NotFoundError)
})

withSandbox('watches and signed URLs', {}, async (sandbox, run) => {
  const seen = []
  const watch = await sandbox.files.watchDir('~', (event) => seen.push(`${event.type} ${event.name}`), { recursive: true })
  await run('mkdir -p a/b && touch a/b/c')
  await until(() => seen.includes('create a/b/c'))
  await watch.stop()
  const body = new FormData()
  body.append('file', new Blob(['signed']))
  assert.equal((await fetch(await sandbox.uploadUrl('up'), { method: 'POST', body })).status, 200)
  const url = await sandbox.downloadUrl('up', { useSignatureExpiration: 3600 })
  assert.equal(await (await fetch(url)).text(), 'signed')
  assert.equal((await fetch(url.replace('path=up', 'path=other'))).status, 401)
  assert.equal((await fetch(await sandbox.downloadUrl('up', { useSignatureExpiration: -60 }))).status, 401)
})

withSandbox('exposed ports', { network: { allowPublicTraffic: false } }, async (sandbox) => {
  const token = { 'e2b-traffic-access-token': sandbox.trafficAccessToken }
  assert.match(await visit(sandbox.getHost(8000), token), /^502/)
  await sandbox.files.write('page', 'served')
  await sandbox.commands.run('python3 -m http.server 8000 --bind 127.0.0.1', { background: true, timeoutMs: 0 })
  await until(async () => (await visit(sandbox.getHost(8000), token)) === '200 served')
  assert.match(await visit(sandbox.getHost(8000)), /^403/)
})

withSandbox('metrics', {}, async (sandbox) => {
  await sandbox.commands.run('head -c 8M /dev/zero | tee file >/dev/shm/file; while :; do :; done', { background: true, timeoutMs: 0 })
  await until(async () => (await sandbox.getMetrics()).some((m) => m.cpuUsedPct > 0 && m.memUsed >= 8 << 20 && m.diskUsed > 0 && m.memTotal === 1 << 30))
})

withSandbox('egress rules and headers', { allowInternetAccess: false }, async (sandbox, run) => {
  await assert.rejects(run('curl -sS https://api.test'), e2b.CommandExitError)
  await sandbox.updateNetwork({
    allowOut: ['api.test'], denyOut: ['0.0.0.0/0'], rules: { 'api.test': [{ transform: { headers: { 'X-Added': 'this' } } }] },
  })
  assert.equal(await run('curl -sS https://api.test'), 'got this')
})

withSandbox('pause and resume', {}, async (sandbox, run) => {
  const pid = await run('echo kept >file; sleep 600 &>/dev/null & echo $!')
  assert.deepEqual([await sandbox.pause(), await sandbox.pause(), await sandbox.isRunning()], [true, false, false])
  assert.equal((await sandbox.getInfo()).state, 'paused')
  await sandbox.connect()
  assert.equal(await run('cat file'), 'kept')
  await until(async () => (await run(`cut -d' ' -f2,3 /proc/${pid}/stat`)) === '(sleep) S')
})
