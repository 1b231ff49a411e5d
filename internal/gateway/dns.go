package gateway

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/dns/dnsmessage"

	"paddock/internal/policy"
)

const (
	dnsPort   = 53
	localhost = "localhost"
	// maxQuery is ample for one question; maxDatagram is what every client can take.
	maxQuery    = 1500
	maxDatagram = 512
	answerTTL   = 30
	streamIdle  = 30 * time.Second
)

// ServeDNS answers the queries that arrive on conn.
func (g *Gateway) ServeDNS(conn *net.UDPConn) {
	g.run(conn, func() {
		buf := make([]byte, maxQuery)
		for {
			n, from, err := conn.ReadFromUDPAddrPort(buf)
			if errors.Is(err, net.ErrClosed) || errors.Is(err, os.ErrDeadlineExceeded) {
				return
			}
			if err != nil {
				continue
			}
			// When all places are taken, queries wait in the socket's bounded buffer.
			g.queries <- struct{}{}
			query := slices.Clone(buf[:n])
			g.spawn(func() {
				defer func() { <-g.queries }()
				if reply := g.reply(g.closing, query, maxDatagram); reply != nil {
					_, _ = conn.WriteToUDPAddrPort(reply, from)
				}
			})
		}
	})
}

func (g *Gateway) serveDNSStream(client net.Conn) {
	for {
		_ = client.SetDeadline(time.Now().Add(streamIdle))
		var size uint16
		if binary.Read(client, binary.BigEndian, &size) != nil || size > maxQuery {
			return
		}
		query := make([]byte, size)
		if _, err := io.ReadFull(client, query); err != nil {
			return
		}
		reply := g.reply(g.closing, query, 1<<16-1)
		if reply == nil {
			return
		}
		if _, err := client.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(reply))), reply...)); err != nil {
			return
		}
	}
}

// reply returns the answer to a query in at most limit bytes, or nil if it is
// no query. No byte of a query is ever passed on.
func (g *Gateway) reply(ctx context.Context, unsafeQuery []byte, limit int) []byte {
	var parser dnsmessage.Parser
	header, err := parser.Start(unsafeQuery)
	if err != nil || header.Response {
		return nil
	}
	reply := dnsmessage.Message{Header: dnsmessage.Header{
		ID: header.ID, OpCode: header.OpCode, Response: true, Authoritative: true,
		RecursionDesired: header.RecursionDesired, RecursionAvailable: true,
	}}
	question, err := parser.Question()
	switch {
	case err != nil:
		reply.RCode = dnsmessage.RCodeFormatError
	case header.OpCode != 0 || question.Class != dnsmessage.ClassINET:
		reply.Questions, reply.RCode = []dnsmessage.Question{question}, dnsmessage.RCodeNotImplemented
	default:
		var records []dnsmessage.ResourceBody
		reply.Questions = []dnsmessage.Question{question}
		records, reply.RCode = g.answer(ctx, question.Name.String(), question.Type)
		for _, record := range records {
			reply.Answers = append(reply.Answers, dnsmessage.Resource{Body: record,
				Header: dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class, TTL: answerTTL}})
		}
	}
	packed, err := reply.Pack()
	if err != nil || len(packed) > limit {
		reply.Answers, reply.Truncated = nil, err == nil
		packed, _ = reply.Pack()
	}
	return packed
}

// answer gives a refused name no SOA record, so that clients do not remember
// the refusal and a grant works at once.
func (g *Gateway) answer(ctx context.Context, unsafeName string, kind dnsmessage.Type) ([]dnsmessage.ResourceBody, dnsmessage.RCode) {
	name, err := policy.CleanHost(unsafeName)
	switch {
	case err != nil:
		if unsafeName != "." {
			g.refuseName(strings.TrimSuffix(unsafeName, "."), kind, policy.Decision{Rule: err.Error()})
		}
		return nil, dnsmessage.RCodeNameError
	case name == localhost || strings.HasSuffix(name, "."+localhost):
		return addressRecords(kind, loopbacks()...), dnsmessage.RCodeSuccess
	case isAddress(name) || strings.HasSuffix(name, ".in-addr.arpa") || strings.HasSuffix(name, ".ip6.arpa"):
		return nil, dnsmessage.RCodeNameError
	}
	decision := g.config.Policy().DecideName(name)
	switch {
	case !decision.Allow && !decision.Ask:
		g.refuseName(name, kind, decision)
		return nil, dnsmessage.RCodeNameError
	case decision.Ask:
		// The question comes with the connection: a lookup would time out first.
	case kind != dnsmessage.TypeA && kind != dnsmessage.TypeAAAA:
		return g.otherRecords(ctx, name, kind)
	case !g.upstream().mayCarry(name):
		if _, err := g.resolver.addresses(ctx, name, g.lookupWait); isNotFound(err) {
			if kind == dnsmessage.TypeA {
				g.config.Report(Event{Host: name, Decision: decision, Detail: "the name does not exist"})
			}
			return nil, dnsmessage.RCodeNameError
		}
	}
	return addressRecords(kind, g.names.address(name)), dnsmessage.RCodeSuccess
}

func addressRecords(kind dnsmessage.Type, addrs ...netip.Addr) []dnsmessage.ResourceBody {
	var records []dnsmessage.ResourceBody
	for _, addr := range addrs {
		switch {
		case kind == dnsmessage.TypeA && addr.Is4():
			records = append(records, &dnsmessage.AResource{A: addr.As4()})
		case kind == dnsmessage.TypeAAAA && addr.Is6():
			records = append(records, &dnsmessage.AAAAResource{AAAA: addr.As16()})
		}
	}
	return records
}

// otherRecords looks up the kinds that database and mail clients find their
// servers by. HTTPS records are left out: they lead to real addresses and to ECH.
func (g *Gateway) otherRecords(ctx context.Context, name string, kind dnsmessage.Type) ([]dnsmessage.ResourceBody, dnsmessage.RCode) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	var records []dnsmessage.ResourceBody
	var err error
	switch source, rooted := g.resolver.source, name+"."; kind {
	case dnsmessage.TypeSRV:
		var services []*net.SRV
		_, services, err = source.LookupSRV(ctx, "", "", rooted)
		for _, s := range services {
			if target, err := dnsmessage.NewName(s.Target); err == nil {
				records = append(records, &dnsmessage.SRVResource{Priority: s.Priority, Weight: s.Weight, Port: s.Port, Target: target})
			}
		}
	case dnsmessage.TypeMX:
		var exchanges []*net.MX
		exchanges, err = source.LookupMX(ctx, rooted)
		for _, x := range exchanges {
			if host, err := dnsmessage.NewName(x.Host); err == nil {
				records = append(records, &dnsmessage.MXResource{Pref: x.Pref, MX: host})
			}
		}
	case dnsmessage.TypeTXT:
		var texts []string
		texts, err = source.LookupTXT(ctx, rooted)
		for _, text := range texts {
			record := &dnsmessage.TXTResource{}
			for part := range slices.Chunk([]byte(text), 255) {
				record.TXT = append(record.TXT, string(part))
			}
			records = append(records, record)
		}
	default:
	}
	if err != nil && !isNotFound(err) {
		return nil, dnsmessage.RCodeServerFailure
	}
	return records, dnsmessage.RCodeSuccess
}

type lookupRefusal struct {
	name string
	kind dnsmessage.Type
	at   time.Time
}

// refuseName reports one refusal for the A and AAAA queries of one lookup.
func (g *Gateway) refuseName(name string, kind dnsmessage.Type, decision policy.Decision) {
	g.mu.Lock()
	last := g.refusedName
	twin := last.name == name && last.kind != kind && time.Since(last.at) < time.Second
	if g.refusedName = (lookupRefusal{name, kind, time.Now()}); twin {
		g.refusedName = lookupRefusal{}
	}
	g.mu.Unlock()
	if !twin {
		g.config.Report(Event{Host: name, Decision: decision})
	}
}
