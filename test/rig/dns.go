package rig

import (
	"net"

	"golang.org/x/net/dns/dnsmessage"
)

func (w *World) serveDNS(socket net.PacketConn) {
	buffer := make([]byte, 4096)
	for {
		n, client, err := socket.ReadFrom(buffer)
		if err != nil {
			return
		}
		var query dnsmessage.Message
		if query.Unpack(buffer[:n]) != nil || len(query.Questions) != 1 {
			// Whatever reaches a resolver has left the machine, so it is kept too.
			w.note(string(buffer[:n]))
			continue
		}
		if reply, err := w.answer(query).Pack(); err == nil {
			_, _ = socket.WriteTo(reply, client) // the client asks again
		}
	}
}

func (w *World) note(name string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.queries = append(w.queries, canonical(name))
}

func (w *World) answer(query dnsmessage.Message) *dnsmessage.Message {
	question := query.Questions[0]
	w.note(question.Name.String())
	reply := &dnsmessage.Message{
		Header: dnsmessage.Header{
			ID: query.ID, Response: true, Authoritative: true,
			RecursionDesired: query.RecursionDesired, RecursionAvailable: true,
		},
		Questions: query.Questions,
	}
	addresses := w.lookUp(question.Name.String())
	if len(addresses) == 0 {
		reply.RCode = dnsmessage.RCodeNameError
	}
	header := dnsmessage.ResourceHeader{Name: question.Name, Class: dnsmessage.ClassINET, TTL: 60}
	for _, address := range addresses {
		switch {
		case address.Is4() && question.Type == dnsmessage.TypeA:
			reply.Answers = append(reply.Answers, dnsmessage.Resource{Header: header, Body: &dnsmessage.AResource{A: address.As4()}})
		case address.Is6() && question.Type == dnsmessage.TypeAAAA:
			reply.Answers = append(reply.Answers, dnsmessage.Resource{Header: header, Body: &dnsmessage.AAAAResource{AAAA: address.As16()}})
		}
	}
	return reply
}
